//! What a rule's datasets add to its hit.

use weir_detect::Findings;
use weir_eve::Json;
use weir_proto::DatasetStep;
use weir_proto::dataset_step::{Op, Value};
use weir_rules::lists::DatasetOp;

/// The context as a JSON object, or nothing, and the steps for the collector.
pub(super) fn convert(Findings { context, steps }: Findings) -> (String, Vec<DatasetStep>) {
    let mut text = Vec::new();
    if !context.is_empty() {
        Json::write(&mut text, |json| {
            for (key, object) in &context {
                if !json.wrote(|json| {
                    _ = json.object(key, |json| _ = json.members_of(object, &|_| false))
                }) {
                    json.empty_object(key);
                }
            }
        });
    }
    (String::from_utf8(text).unwrap_or_default(), steps.into_iter().map(step).collect())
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
