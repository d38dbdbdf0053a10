"""Scheduling helpers."""
