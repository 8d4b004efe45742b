"""Continuous distributions, which the stages know through integrals over regions."""
