"""Prices, caps, and the meter that holds each model call to them."""
