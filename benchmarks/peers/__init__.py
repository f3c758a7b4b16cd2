"""koil beside the learners that users would pick instead."""
