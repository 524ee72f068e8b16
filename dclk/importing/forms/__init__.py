"""A reader for each form of judgements or labels. `dclk.importing.recognition` chooses one."""
