"""`tune=True`: chooses a model's terms, and a weight for each, from the training rows alone."""

from importlib.util import find_spec

from sqlnb.errors import OptionError

if not (find_spec("numpy") and find_spec("scipy")):
    raise OptionError("Tuning needs the tune extra: pip install '.[tune]' in the checkout.")

from sqlnb.tuning.search import tune_spec

__all__ = ["tune_spec"]
