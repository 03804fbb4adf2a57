"""Checks that hold steps of a plan until the user confirms them."""
