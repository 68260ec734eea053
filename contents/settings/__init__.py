"""Every setting, declared once. The flags come from here, and tests hold the forms to it."""
