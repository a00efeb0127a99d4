//! What a rule's datasets and captures add to its hit.

use weir_detect::Findings;
use weir_proto::DatasetStep;
use weir_proto::dataset_step::{Op, Value};
use weir_rules::lists::DatasetOp;

/// Adds to the `members` of the record. Gives the context as a JSON object, or nothing, and the
/// steps for the collector.
pub(super) fn convert(findings: Findings, members: &mut String) -> (String, Vec<DatasetStep>) {
    if !findings.members.is_empty() {
        weir_eve::extend(members, |json| _ = json.members_of(&findings.members, &|_| false));
    }
    let mut text = findings.captured;
    for (key, object) in &findings.context {
        weir_eve::extend(&mut text, |json| {
            if !json
                .wrote(|json| _ = json.object(key, |json| _ = json.members_of(object, &|_| false)))
            {
                json.empty_object(key);
            }
        });
    }
    (text, findings.steps.into_iter().map(step).collect())
}

fn step(step: weir_detect::DatasetStep) -> DatasetStep {
    let op = match step.op {
        DatasetOp::IsSet => Op::IsSet,
        DatasetOp::IsNotSet => Op::IsNotSet,
        DatasetOp::Set => Op::Set,
        DatasetOp::Unset => Op::Unset,
    };
    DatasetStep {
        op: op.into(),
        dataset: step.dataset.to_string(),
        values: step.values.into_iter().map(|(bytes, listed)| Value { bytes, listed }).collect(),
        buffer: step.buffer,
        candidate: step.candidate,
    }
}
