"""One set of changes for several learners at once: a list of models, or a panel that stands in for an unknown one."""
