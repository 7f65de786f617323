"""Recognises cells by their arithmetic, whatever their scopes are called."""
