"""Drift fits in any dimension, singly and by group."""
