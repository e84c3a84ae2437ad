"""Motorised irises."""
