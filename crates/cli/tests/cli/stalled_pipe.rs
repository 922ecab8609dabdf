use std::io::Read;

use crate::support::{CREATE, Shell, signal};

#[test]
fn a_signal_ends_a_tail_whose_pipe_is_full_and_its_consumer_loses_nothing() {
    let shell = Shell::new();
    let rows: String = (0..50_000).map(|id| format!("{id},some text to fill the pipe\n")).collect();
    shell.save("a.csv", format!("id,v\n{rows}")).ok(&format!("ingest t a.csv {CREATE}"));
    for script in ["exec alluvium tail t", "exec alluvium tail t --consumer c 2>&1"] {
        let mut tail = shell.script(script).spawn().unwrap();
        let mut pipe = tail.stdout.take().unwrap();
        pipe.read_exact(&mut [0; 100]).unwrap();
        assert_eq!(signal(tail, "TERM"), Some(1));
    }
    assert_eq!(shell.ok("tail t --consumer c --until-end").lines().count(), 50_001);
}
