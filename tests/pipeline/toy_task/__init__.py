"""A third task: the number that a class is named after. A test copies it into `vit/tasks`."""
