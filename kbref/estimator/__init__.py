"""Refinement as scikit-learn estimators."""

from kbref.estimator.classifier import RuleRefiner
from kbref.estimator.regressor import RuleRegressor

__all__ = ["RuleRefiner", "RuleRegressor"]
