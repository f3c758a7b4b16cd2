"""The scikit-learn face of the compiled learners."""
