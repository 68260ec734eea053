"""Every setting, declared once.

The flags are made from these, and tests compare them with the forms.
"""
