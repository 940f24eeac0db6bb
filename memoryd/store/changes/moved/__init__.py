"""Keeping the authors of lines that a change moves to another file.

`moves` follows one snapshot's steps. It then corrects them in turn for lines that came before they
went (`departures`), for whole files (`renamed_files`), for headings (`stock_lines`), and for
lines that had no author (`binary_sources`).
"""
