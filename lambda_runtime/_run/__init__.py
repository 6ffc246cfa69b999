"""Step 2: each record gets one outcome.

`state` decides what starts and what an ending means. The runners (`serial`, `threads`, `tasks`)
differ only in how they wait.
"""
