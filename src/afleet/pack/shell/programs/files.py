"""Rules for coreutils and similar programs, in GNU and BSD variants, and for programs that print files."""

SEARCH_RULES = """
    values -e -f -m -A -B -C --regexp --file --max-count --context --after-context --before-context;
    read all if -e -f --regexp --file unless {quiet};
    read rest unless -e -f --regexp --file {quiet};
    read . {recursive} unless 2+ -e -f --regexp --file {quiet};
"""
QUIET_OPTIONS = "-l -q -c --quiet --silent --count --files-with-matches --files-without-match"

RULE_TABLE = {
    "cat bat batcat less more most tac rev zcat gzcat bzcat xzcat zstdcat zless pr colordiff": "read all",
    "head tail": "values -n -c --lines --bytes --pid; read all",
    "grep egrep fgrep zgrep": SEARCH_RULES.format(
        quiet=QUIET_OPTIONS + " -L", recursive="if -r -R --recursive"
    )
    + "values -d -D --include --exclude --exclude-dir --exclude-from",
    "rg ag ack": SEARCH_RULES.format(quiet=QUIET_OPTIONS + " --files", recursive="")
    + "values -g -t -T -r -j -M -E -d --glob --iglob --type --type-not --replace --max-depth --sort --color",
    "cut": "values -d -f -c -b --delimiter --fields; read all",
    "nl od hexdump hd strings fold fmt expand unexpand paste join comm column base32 basenc": "read existing",
    "diff diff3 sdiff delta": "values -x -X -I -U -C -L --label --exclude; read all unless -q --brief",
    "base64": "values -w -b --wrap; read all unless -o --output; write -o --output",
    "xxd": "values -c -g -l -s -o -n -cols -len; read first unless 2+; write second",
    "sort": "values -k -t -S -T --key; write -o --output; read all unless -o --output -c -C",
    "uniq": "values -f -s -w; write second; read first unless 2+",
    "shuf": "values -n -i; write -o --output; read first unless -e -o --output",
    "iconv": "values -f -t --from-code --to-code; write -o --output; read all unless -o --output",
    "jq jaq": "values --arg --argjson --indent -L; read existing --rawfile --slurpfile",
    "yq": """
        values -o -p -I --output-format --input-format --indent --from-file;
        write existing or last if -i --inplace --in-place; read existing unless -i --inplace --in-place""",
    "dd": "write of=; read if= unless of=*",
    "tee sponge": "write all",
    "rm": "entry all; deep -r -R --recursive",
    "unlink rmdir": "entry all",
    "trash trash-put rimraf del-cli": "tree all",
    "gio": "trash remove: tree all",
    "shred srm": "values -n -s --iterations --size --random-source; write all",
    "mkdir": "values -m --mode; entry missing",
    "mkfifo mknod": "values -m --mode; entry all",
    "mktemp": "values --suffix; entry -p+/tmp.XXXXXX --tmpdir?+/tmp.XXXXXX or first unless -t; dry -u",
    "touch": "values -r -d -t -A --reference --date; write all unless -h; entry all if -h",
    "truncate fallocate": "values -s -r -l --size --reference --length --offset; write all",
    "mkfile link": "write second",
    "chmod": """
        values --reference; deep -R --recursive;
        write rest unless --reference -r -w -x -X -s -t -N; write all if --reference -r -w -x -X -s -t -N""",
    "chown chgrp chflags chcon": """
        values --reference --from; deep -R --recursive; write all if --reference;
        write rest unless --reference -h --no-dereference; entry rest if -h --no-dereference""",
    "chattr": "deep -R; write existing",
    "setfacl": "values -m -x -M -X --set --modify --remove; deep -R --recursive; dry --test; write all",
    "setfattr": "values -n -v -x; write all",
    "xattr": "deep -r; write existing if -w -d -c",
    "split": "values -a -b -C -l -n -p -t --lines --bytes --number --additional-suffix; write second or ./x",
    "csplit": "values -b -n; write -f --prefix or ./xx",
    "rename prename file-rename": "dry -n --no-act --nono --dry-run; entry existing",
    "dos2unix unix2dos mac2unix": """
        values -c; write all unless -n --newfile; write last if -n --newfile; dry -i --info -O --to-stdout""",
    "recode": "write rest",
    "sd": "values -f -n; dry -p --preview; write existing if 3+",
    "ed red": "values -p; write first",
    "nano pico": "write all",
    "emacs": "values -l -f --eval --load --funcall; write existing if -f=save-buffer --funcall=save-buffer",
    "ditto": "write last if 2+",
    "tree": "values -L -I -P; write -o",
    "script": "values -c --command; write first or ./typescript",
    "stow": "values -d --dir; dry -n --no --simulate; build -t --target or ..",
}
