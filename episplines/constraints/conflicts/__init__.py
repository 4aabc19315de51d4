"""Explaining why constraints cannot hold together, in any dimension."""
