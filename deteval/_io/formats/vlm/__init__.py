"""The answers of vision-language models. Each family of models has a module for its syntax."""
