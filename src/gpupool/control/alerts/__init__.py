"""Sends the events that a person should hear of to Slack and to webhooks."""
