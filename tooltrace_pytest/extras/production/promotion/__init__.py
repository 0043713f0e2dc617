"""Turning a recorded run into a regression test: a draft task, or a case in a dataset."""
