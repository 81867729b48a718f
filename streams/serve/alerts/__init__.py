"""Alerts in the server: their routes, the checking of budgets, and delivery."""
