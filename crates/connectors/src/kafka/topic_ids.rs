//! Topics' ids, which librdkafka has and its Rust wrapper does not offer.

#![expect(unsafe_code, reason = "librdkafka's C interface")]

use std::ffi::{CStr, CString};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use rdkafka::bindings as c;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::types::{RDKafkaAdminOp, RDKafkaRespErr};

use super::client::Listener;

/// The names and ids of those of the topics that have one. `None` if no broker answers in time. It
/// takes the right to describe the topics, and no other.
pub(super) fn topic_ids<'t>(
    consumer: &BaseConsumer<Listener>,
    topics: impl Iterator<Item = &'t str>,
    timeout: Duration,
) -> Option<Vec<(String, String)>> {
    let names = Vec::from_iter(topics.filter_map(|name| CString::new(name).ok()));
    let mut pointers = Vec::from_iter(names.iter().map(|name| name.as_ptr()));
    let client = consumer.client().native_ptr();
    let timeout_millis = timeout.as_millis() as i32;
    // SAFETY: the client and the names outlive the calls, and the request copies its collection and
    // options. Each object is destroyed once, and the event only after it has been read. An answer
    // that comes after its queue is destroyed is dropped by the library.
    unsafe {
        let collection =
            c::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
        let options =
            c::rd_kafka_AdminOptions_new(client, RDKafkaAdminOp::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS);
        c::rd_kafka_AdminOptions_set_request_timeout(
            options,
            timeout_millis,
            std::ptr::null_mut(),
            0,
        );
        let queue = c::rd_kafka_queue_new(client);
        c::rd_kafka_DescribeTopics(client, collection, options, queue);
        c::rd_kafka_AdminOptions_destroy(options);
        c::rd_kafka_TopicCollection_destroy(collection);
        let event = c::rd_kafka_queue_poll(queue, 2 * timeout_millis);
        let ids = (!event.is_null()).then(|| ids_in(event)).flatten();
        c::rd_kafka_event_destroy(event);
        c::rd_kafka_queue_destroy(queue);
        ids
    }
}

/// # Safety
///
/// The event must be alive, and the answer to a request to describe topics.
unsafe fn ids_in(event: *mut c::rd_kafka_event_t) -> Option<Vec<(String, String)>> {
    // SAFETY: the descriptions, their names and their ids belong to the event, and are not null.
    unsafe {
        if c::rd_kafka_event_error(event) != RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR {
            return None;
        }
        let mut count = 0;
        let result = c::rd_kafka_event_DescribeTopics_result(event);
        let descriptions = c::rd_kafka_DescribeTopics_result_topics(result, &mut count);
        let mut ids = Vec::new();
        for description in (0..count).map(|index| *descriptions.add(index)) {
            let id = c::rd_kafka_TopicDescription_topic_id(description);
            let halves = [
                c::rd_kafka_Uuid_most_significant_bits(id),
                c::rd_kafka_Uuid_least_significant_bits(id),
            ];
            if c::rd_kafka_TopicDescription_error(description).is_null() && halves != [0, 0] {
                let name = CStr::from_ptr(c::rd_kafka_TopicDescription_name(description));
                let bytes = halves.map(i64::to_be_bytes).concat();
                ids.push((
                    name.to_string_lossy().into_owned(),
                    BASE64_URL_SAFE_NO_PAD.encode(bytes),
                ));
            }
        }
        Some(ids)
    }
}
