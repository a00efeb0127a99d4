use crate::rules;

#[test]
fn a_rule_that_cannot_be_evaluated_is_refused_with_the_cause() {
    let rows = [
        ("lua:x.lua;", "the keyword `lua` is not supported"),
        (r#"content:"abcde"; depth:3;"#, "depth: 3 is shorter than its 5-byte content"),
        (r#"content:"a"; depth:3; distance:1;"#, "cannot have both"),
        (r#"content:"a"; within:n;"#, "`n` is neither a number"),
        ("nocase;", "needs a content before it"),
        (r#"pcre:"/(/";"#, "missing closing parenthesis"),
        (r#"pcre:"/a/L";"#, "the flag `L` is not supported"),
        ("flow:to_server,to_client;", "contradict"),
        (r#"http.uri; content:"a"; http.stat_code; content:"2";"#, "both a request and a response"),
        (r#"http.uri; content:"a"; tls.sni; content:"b";"#, "no protocol that weir parses"),
        (r#"http.host; content:"A";"#, "lower case"),
        (r#"content:"a"; http.uri;"#, "no keyword after it"),
        (r#"to_md5; content:"a";"#, "must directly follow"),
        (r#"base64_data; content:"a";"#, "needs a base64_decode"),
        ("byte_test:9,=,1,0;", "more than 8 bytes"),
        ("app-layer-event:http.no_such_event;", "is not supported"),
    ];
    for (options, expected) in rows {
        let cause = weir_detect::check(&rules(&[options]).rules()[0]).unwrap_err().to_string();
        assert!(cause.contains(expected), "{options}: {cause}");
    }
}
