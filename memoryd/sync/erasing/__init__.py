"""Erasures between hosts: sending ours, applying others', and telling what came after one."""
