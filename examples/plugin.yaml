# Plugins are looked for beside this file.
plugins: [plugin.py]
