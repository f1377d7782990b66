"""Reads other programs' notes as drafts, and writes records as Markdown. Nothing here touches a store."""
