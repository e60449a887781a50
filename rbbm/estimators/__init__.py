"""The scikit-learn estimators, which are thin shells around frozen results, and their files.

Importing scikit-learn takes longer than most fits. So this package imports none of its modules
itself, and the commands use only those that save and open a model.
"""
