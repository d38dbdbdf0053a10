"""Train a small language model with TRL's GRPO, on a CPU.

It needs the `trl` extra, and downloads the model.
"""

from pathlib import Path

from trl import GRPOConfig

import agentgym_eval as ag
from agentgym_eval import rl
from agentgym_eval.integrations.trl import GRPOTrainer

EXAMPLES = [
    ("user", "Lamp off, please."),
    ("assistant", '{"name": "turn_off"}'),
    ("tool", "The lamp is off."),
    ("assistant", "Done."),
    ("user", "Lamp on, please."),
    ("assistant", '{"name": "turn_on"}'),
    ("tool", "The lamp is on."),
    ("assistant", "Done."),
]


class WithExamples(rl.Wrapper):
    """A model this small cannot follow a description of tools, but it can imitate.

    Only the opening is rendered.
    """

    async def areset(self, **options):
        (policy, *opening), info = await self.env.areset(**options)
        return [
            policy,
            *({"role": role, "content": text} for role, text in EXAMPLES),
            *opening,
        ], info


def make_trainer(steps: int = 20) -> GRPOTrainer:
    env = rl.TextActions(
        WithExamples(ag.make(Path(__file__).with_name("lamp"))), plain=True, guide=""
    )
    config = GRPOConfig(
        output_dir="lamp-model",
        max_steps=steps,
        num_generations=8,
        per_device_train_batch_size=8,
        max_completion_length=100,  # for the whole conversation
        generation_kwargs={"max_new_tokens": 14},  # for each turn
        learning_rate=2e-5,
        use_cpu=True,
        bf16=False,
        model_init_kwargs={"dtype": "float32"},
        logging_steps=1,
        save_strategy="no",
    )
    return GRPOTrainer("HuggingFaceTB/SmolLM2-135M-Instruct", env, config)


if __name__ == "__main__":
    trainer = make_trainer()
    trainer.train()
    trainer.save_model()
