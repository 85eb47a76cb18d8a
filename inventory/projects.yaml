# The projects. `afleet project add NAME PATH` writes an entry. For example:
#
# projects:
#   shop:
#     path: ~/code/shop
#     paths: {server: /srv/shop}   # where a machine differs
#     priority: 2
#     domains: [software]
#     may_write: [blog]            # other projects that its sessions may write
