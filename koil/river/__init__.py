"""koil's models as a River classifier. Needs the `river` extra."""

from koil.river._classifier import Classifier

__all__ = ["Classifier"]
