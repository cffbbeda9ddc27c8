//! The tasks' data, and the answers for what a user types.

use std::collections::HashSet;

use serde_json::json;

use super::trainer;
use crate::config::Task;
use crate::input::{self, Input, Tokenizer};
use crate::nn::Wiring;
use crate::train::tasks::{Data, Sample};
use crate::train::{Answer, Trainer, answer};

const TEXT: &str = "The cat sat on the mat, and the dog sat on the rug. A bird sang in the tree while the cat slept. \
                    The dog ran to the tree and the bird flew off. Then the rain came down. The cat sat on the mat, and slept.";

/// The ids with the masked words put back, and the picture.
fn content(task: Task, mut sample: Sample) -> (Vec<u32>, Vec<u32>) {
    for (id, question) in sample.ids.iter_mut().zip(&sample.questions).filter(|_| task == Task::Masked) {
        *id = question.and_then(|question| question.answer).unwrap_or(*id);
    }
    (sample.ids, sample.picture)
}

// At the shortest length these draws cover most of what can be drawn.
#[test]
fn held_out_samples_are_never_trained_on() {
    for &task in Task::ALL {
        let data = Data::new(task, 4, Some(TEXT), 3).unwrap();
        let held_out: HashSet<_> = (0..1000).map(|index| content(task, data.held_out(index))).collect();
        assert!(held_out.len() >= 5, "{task}");
        for size in [None, Some(500)] {
            assert!(
                data.training(1, 5000, size).into_iter().all(|sample| !held_out.contains(&content(task, sample))),
                "{task}"
            );
        }
    }
}

#[test]
fn a_training_size_fixes_the_samples() {
    let data = Data::new(Task::Reverse, 8, None, 1).unwrap();
    let seen: HashSet<_> = (1..20).flat_map(|step| data.training(step, 16, Some(8))).map(|sample| sample.ids).collect();
    assert_eq!(seen.len(), 8);
}

fn ask(trainer: &Trainer, input: &Input) -> Answer {
    let encoder = trainer.encoder();
    let batch = input::prepare(input, &encoder, &Tokenizer::for_config(&encoder.config)).unwrap().batch;
    let wiring = Wiring::new(&encoder.config);
    let pass = encoder.pass(&wiring, &batch.sequences);
    answer(&encoder, &batch, &encoder.run_to_end(encoder.embed(&batch, &pass), &pass), 0)
}

#[test]
fn answers_follow_each_task_s_definition() {
    // "-" is not asked, and "?" is asked but unknown.
    for (task, text, expected, keys) in [
        ("reverse", "1 2 x 4", "4 ? 2 1", [Some(3), None, Some(1), Some(0)]),
        ("pointer", "2 0 3 9", "3 2 9 ?", [Some(2), Some(0), Some(3), None]),
        ("sort", "3 1 3 0", "0 1 3 3", [None; 4]),
        ("lookup", "b=1 a=4 a c", "- - 4 ?", [None, None, Some(1), None]),
        ("masked", "the [MASK] sat on", "- ? - -", [None; 4]),
    ] {
        let answer = ask(&trainer(json!({ "task": task, "text": TEXT })), &Input::text(text));
        let shown =
            answer.expected.iter().zip(&answer.predicted).map(|(expected, predicted)| {
                expected.as_deref().unwrap_or(if predicted.is_some() { "?" } else { "-" })
            });
        assert_eq!(shown.collect::<Vec<_>>().join(" "), expected);
        assert_eq!(answer.right_keys, keys, "{task}");
    }
}

#[test]
fn an_example_entered_by_a_user_asks_what_training_asked() {
    for task in [Task::Reverse, Task::Pointer, Task::Lookup, Task::Sort, Task::Fusion] {
        let (trainer, data) = (trainer(json!({ "task": task })), Data::new(task, 8, None, 1).unwrap());
        for index in 0..10 {
            let example = trainer.example(index);
            let answer = ask(&trainer, &Input { image: example.image, ..Input::text(&example.text) });
            let questions = data.held_out(index).questions.into_iter().map(Option::unwrap_or_default);
            let word = |id: u32| data.vocabulary[id as usize].clone();
            let wanted: (Vec<_>, Vec<_>) =
                questions.map(|question| (question.answer.map(word), question.right_key)).unzip();
            assert_eq!((answer.expected, answer.right_keys), wanted, "{task}");
        }
    }
}

#[test]
fn a_question_with_no_picture_has_no_answer() {
    assert_eq!(ask(&trainer(json!({ "task": "fusion" })), &Input::text("where is red")).predicted, [None, None, None]);
}
