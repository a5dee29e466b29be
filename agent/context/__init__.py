"""All that the model is told: prompts, the project's outline, notices and shortened history."""
