"""Rules for package managers, and for programs that download, compress and extract files."""

NODE_MODIFYING_SUBCOMMANDS = """
    install i in ci add uninstall remove rm un r update up upgrade dedupe prune rebuild link ln unlink
    import patch patch-commit shrinkwrap install-test it clean-install build pkg/set pkg/delete pkg/fix
    audit/fix set/version"""
# Whether a package script writes files is inferred from its name.
WRITING_SCRIPTS = (
    "build* compile* bundle* dist* gen* codegen* format fmt format:write format:fix fix* lint:fix "
    "lint-fix clean* migrate* release* prepare docs* --fix --write"
)
NODE_RULES = f"""
    values --filter --workspace --registry --tag --cache --loglevel --omit --include;
    dry --dry-run -g --global --location=global -h --help;
    {NODE_MODIFYING_SUBCOMMANDS}: build .;
    create init: build second or .; create init: values -t --template;
    version: build . if 1+ --patch --minor --major --new-version;
    pack: build --pack-destination --out --filename --destination or .;
    run run-script workspace: build . if {WRITING_SCRIPTS}; run run-script workspace: unknown;
    config/set config/delete set: write ./.npmrc if --location=project;
    config/set config/delete set: write ~/.npmrc unless --location=project;
"""
SCRIPT_SHORTHAND_RULE = f"build . if {WRITING_SCRIPTS} unless 2+;"
PIP_RULES = """
    values -r -c -i -f --requirement --constraint --index-url --extra-index-url --find-links;
    dry --dry-run;
    {prefix}install: build -t --target --prefix --root -e --editable;
    {prefix}install: write --report;
    {prefix}install {prefix}uninstall: unknown unless -t --target --prefix --root --user --system --python;
    {prefix}install {prefix}uninstall {prefix}sync: entry --python unless -t --target --prefix --root;
    {prefix}install {prefix}uninstall {prefix}sync: build {environment}
        unless -t --target --prefix --root --user --system --python;
    {prefix}download: build -d --dest or .;
    {prefix}wheel: build -w --wheel-dir or .;
"""
COMPRESSOR_RULES = """
    values -S -T --suffix --threads; dry -c -t -l --stdout --to-stdout --test --list; deep -r --recursive;
    entry all unless -k --keep; entry all+{suffix} if -k --keep"""

RULE_TABLE = {
    "npm": NODE_RULES + "folder --prefix -C; values -w",
    "pnpm": NODE_RULES + SCRIPT_SHORTHAND_RULE + "folder -C --dir --prefix; values -F",
    "yarn": NODE_RULES + SCRIPT_SHORTHAND_RULE + "folder --cwd; -: build . unless -v",
    "bun": NODE_RULES + "folder --cwd; build: write --outdir --outfile",
    "deno": """
        fmt: rewrite all or . unless --check; lint: rewrite all or . if --fix;
        add remove install: build . unless -g;
        init: build first or .; compile bundle: write -o --output or .""",
    "mise": f"""
        folder -C --cd; dry -n --dry-run; run r: build . if {WRITING_SCRIPTS}; run r: unknown;
        use u unuse set unset fmt: build . unless -g --global --check""",
    "expo": "install prebuild customize export: build . unless --check",
    "shadcn shadcn-ui": "folder -c --cwd; dry --dry-run; add init build: build .",
    "ncu npm-check-updates": "folder --cwd; write --packageFile or ./package.json if -u --upgrade",
    "pip": PIP_RULES.format(prefix="", environment="program or $VIRTUAL_ENV"),
    "uv": PIP_RULES.format(prefix="pip/", environment="$VIRTUAL_ENV or .")
    + """
        folder --directory; values --project -p --python --group --extra --with; dry --check;
        build: values --package;
        add remove sync lock python/pin: build --script or --project or .;
        lock: dry --locked --frozen --check-exists;
        version: build --project or . if 1+ --bump;
        format: build --project or . unless --diff;
        init: build first or .; venv: build first or ./.venv;
        build: build -o --out-dir or first or --project or .;
        export pip/compile: write -o --output-file""",
    "poetry pdm pipenv hatch rye flit pixi": """
        folder -C --directory -P --project; dry --dry-run --check;
        add remove install uninstall update upgrade lock sync init fmt: build .;
        build: build -o --output -d --dest or .; new: write first; version: build . if 1+;
        export: write -o --output""",
    "pip-compile": "dry -n --dry-run; build -o --output-file or first or .",
    "venv virtualenv": "values -p --python --prompt; write all",
    "conda mamba micromamba": """
        dry -d --dry-run; create install update remove env/create env/update: build -p --prefix;
        env/export: write -f --file""",
    "cargo": """
        folder -C; values -p -F -j -Z --package --features --bin --target --config --manifest-path;
        dry --dry-run;
        build --target-dir or $CARGO_TARGET_DIR or --manifest-path or . if build b check c test t run r
            bench doc clippy clean nextest package unless new init add remove rm search info help install;
        add remove rm update fix generate-lockfile upgrade: build --manifest-path or .;
        test t run r bench nextest: unknown;
        clippy: build --manifest-path or . if --fix;
        fmt: build --manifest-path or . unless --check;
        new init: build first or .; vendor: build first or .; install: build --root""",
    "go": """
        folder -C; values -tags -ldflags -gcflags -run -mod; dry -n -diff;
        get generate fix mod/init mod/tidy mod/vendor work/init work/use work/sync work/edit: build .;
        mod/edit: build . unless -json -print; fmt: build all or .;
        build: write -o or . unless ./...; build: write -o; build: unknown unless -o;
        install: build $GOBIN;
        test: write -o -coverprofile -cpuprofile -memprofile -trace; test: unknown;
        tool/cover: write -o""",
    "bundle bundler": """
        values --gemfile;
        - install update add remove lock init clean binstubs cache package: build --gemfile or .;
        dry --print -v; gem: write first; config: build . if --local""",
    "gem": """
        folder -C; build: build -o --output or .; install: build -i --install-dir;
        unpack: build --target or .""",
    "composer": """
        folder -d --working-dir; dry --dry-run;
        install i update u upgrade require remove init dump-autoload dumpautoload bump: build .;
        create-project: write second or .""",
    "pod carthage": "install update init bootstrap deintegrate: build --project-directory or .",
    "gh": """
        values -R --repo;
        repo/clone: write second or download; gist/clone: write second or download;
        pr/checkout co repo/set-default: build . unless --view; repo/sync: build . unless 1+;
        pr/merge pr/close: build . if -d --delete-branch unless -R --repo;
        repo/fork repo/create: write . if --clone; repo/create: build --source;
        release/download run/download: write -O --output or -D --dir or .""",
    "claude": """
        values -s --scope;
        mcp/add mcp/add-json mcp/remove: write ./.mcp.json if -s=project --scope=project;
        mcp/add mcp/add-json mcp/remove: write ~/.claude.json unless -s=project --scope=project;
        plugin/install plugin/uninstall plugin/enable plugin/disable plugin/marketplace/add
            plugin/marketplace/remove: write ~/.claude/settings.json""",
    "hg svn jj": """
        folder -R --repository --cwd; dry --dry-run;
        add commit ci update up revert remove rm delete mv move merge pull rebase squash describe new:
            build .;
        clone checkout co export: write second or .; init: write first or .""",
    "curl": """
        values -H -d -X -u -A -e -F -T -b -x -m -w -K -E -r -C -z --header --data --data-raw --data-binary
            --json --request --user --retry --max-time --connect-timeout --output-dir --form --write-out;
        folder --output-dir; write -o --output -D --dump-header -c --cookie-jar --trace --trace-ascii --stderr
            --etag-save;
        write download or . if -O --remote-name --remote-name-all""",
    "wget": """
        values -t -T -U -i -e -w -l -A -R --header --tries --timeout --user-agent --post-data;
        write -o -a --output-file --append-output --save-cookies;
        write -O --output-document or -P --directory-prefix or download or . unless --spider""",
    "aria2c yt-dlp": "folder -d --dir -P --paths; dry --dry-run --simulate; write -o --out --output or .",
    "http https xh": "write -o --output; write . if -d --download unless -o --output",
    "gzip gunzip pigz unpigz compress uncompress": COMPRESSOR_RULES.format(suffix=".gz"),
    "bzip2 bunzip2 pbzip2": COMPRESSOR_RULES.format(suffix=".bz2"),
    "xz unxz lzma unlzma lzip": COMPRESSOR_RULES.format(suffix=".xz"),
    "zstd unzstd brotli": """
        values -D; dry -c -t -l --stdout --test --list;
        write -o --output --output-dir-flat or all+.zst; entry all if --rm""",
    "lz4": "dry -c -t --list; write second or first+.lz4",
    "unzip": "values -P; dry -l -t -p -c -v -z -Z; write -d or .",
    "7z 7za 7zz 7zr": "a u d rn: write first; x e: write -o or .",
    "unrar": "x e: write second or .",
    "cpio": """
        folder -D --directory; values -H -I -R --format; dry -t --list --to-stdout;
        write . if -i --extract; write -O -F --file if -o --create; write first if -p --pass-through""",
    "zipfile tarfile": "write -c --create; write first or . if -e --extract; values -e --extract",
    "dpkg dpkg-deb": "write second if -x -X -R -b --extract --raw-extract --build",
    "rclone": """
        remote; dry -n --dry-run; copy copyto sync move moveto: write second;
        move moveto delete purge: tree first""",
    "aws": """
        values --profile --region --exclude --include --endpoint-url; remote; dry --dryrun;
        s3/cp s3/sync s3/mv: write second unless 3+; s3/mv: tree first""",
    "gsutil": "remote; dry -n; cp rsync mv: write last",
    "docker podman": """
        remote; values -H --context; cp compose/cp: write second;
        save export image/save container/export compose/config: write -o --output""",
    "kubectl": "remote; values -n -c --namespace --context; cp: write second; kustomize: write -o --output",
    "helm": """
        create: write first; package pull: write -d --destination or .; template: write --output-dir;
        dependency/update dependency/build dep/update dep/up dep/build: build first or .""",
}
