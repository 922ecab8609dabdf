use alluvium_core::Error;

/// Flink's functions that DataFusion has no namesake of.
const NAMES: &str = "
    bin bitmap_build collect e elt endswith from_base64 hash_code
    hex hop hop_end hop_rowtime hop_start is_alpha is_decimal is_digit json json_array json_arrayagg
    json_object json_objectagg json_quote json_string json_unquote locate map_from_arrays map_union
    parse_json parse_url percentile printf regexp regexp_extract_all regexp_substr session session_end
    session_start sha1 sha2 source_watermark current_watermark split startswith str_to_map to_base64
    truncate try_parse_json tumble_rowtime typeof unhex url_decode url_encode variance
    current_database element ml_predict object_of object_update sign sum0";

/// The refusal of a function that a message calls invalid, if Flink has it.
pub(crate) fn lacking_function(message: &str) -> Option<Error> {
    let name = message.strip_prefix("Invalid function '")?.split('\'').next()?.to_lowercase();
    NAMES.split_whitespace().any(|own| own == name).then(|| {
        Error::unsupported(format!("Flink's function {} is not supported", name.to_uppercase()))
    })
}
