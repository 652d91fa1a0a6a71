"""Stenografo: condenses a page or a price list to `label: value` lines, only ever by copying."""
