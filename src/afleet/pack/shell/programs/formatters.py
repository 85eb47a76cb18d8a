"""Rules for formatters, linters that can fix, and test runners that write reports."""

RULE_TABLE = {
    "ruff": """
        values --config --select --ignore --extend-select --exclude --extend-exclude --line-length
            --target-version --output-format --stdin-filename --cache-dir;
        dry --check --diff --no-fix --stdin-filename; format: rewrite all or .;
        check: rewrite all or . if --fix --fix-only --add-noqa; check: write -o --output-file;
        clean: build .""",
    "black blue pyink isort": """
        values -l -t -p --line-length --target-version --config --exclude --extend-exclude --include --profile
            --settings-path --skip --stdin-filename;
        dry --check --check-only --diff -c --code --stdout --show-config; rewrite all""",
    "autopep8 yapf autoflake docformatter": """
        values --style --max-line-length --exclude --select --ignore; rewrite all if -i --in-place""",
    "pyupgrade add-trailing-comma reorder-python-imports mdformat djhtml nbstripout flynt": """
        values --wrap; dry --check --dry-run --verify; rewrite all""",
    "2to3": "values -f -x; rewrite all if -w --write",
    "prettier": """
        values --config --ignore-path --plugin --parser --log-level --print-width --tab-width
            --trailing-comma;
        rewrite all if -w --write""",
    "eslint stylelint oxlint standard xo tslint markdownlint markdownlint-cli2 textlint ts-standard": """
        values -c -f --config --ext --format --rule --ignore-path --ignore-pattern --max-warnings --parser;
        rewrite all or . if --fix; write -o --output-file""",
    "biome rome": """
        values --config-path; init: build .;
        format check lint migrate: rewrite all or . if --write --fix --apply --apply-unsafe""",
    "dprint taplo": "values -c --config; fmt format: rewrite all or . unless --check --stdin",
    "gofmt goimports gofumpt golines": "values -r -local -m; rewrite all if -w",
    "shfmt": "values -i -ln; rewrite all if -w --write",
    "golangci-lint": """
        values -c --config; run: rewrite all or . if --fix; fmt: rewrite all or . unless --diff""",
    "rustfmt": "values --edition --config --config-path --emit; dry --check --emit=stdout; rewrite all",
    "clang-format swift-format google-java-format jsonnetfmt latexindent": """
        values -style --style; dry -n --dry-run; rewrite existing if -i --in-place --replace""",
    "clang-tidy": "values -p -checks; rewrite existing if -fix --fix --fix-errors",
    "rubocop standardrb": """
        values -c -f -r --config --format --only --except --require; write -o --out;
        rewrite all or . if -a -A -x --fix --autocorrect --autocorrect-all --auto-correct
            --auto-gen-config""",
    "stylua yamlfmt swiftformat nixfmt nixpkgs-fmt alejandra phpcbf pint scalafmt astyle ktfmt sqlfmt": """
        values --config --config-path -conf; dry --check -lint -dry --lint --dryrun --dry-run --test;
        rewrite all""",
    "ktlint swiftlint": "values --config; rewrite existing or . if -F --format --fix --autocorrect",
    "php-cs-fixer rector sqlfluff": """
        values --config --rules -d --dialect; dry --dry-run; fix process format: rewrite all or .""",
    "codespell typos misspell": """
        values -L -S -I --skip --config; rewrite all or . if -w --write-changes""",
    "ast-grep sg": """
        values -p -r -l -c --pattern --rewrite --lang --rule; rewrite existing or . if -U --update-all""",
    "semgrep": """
        values -c -f -e --config; write -o --output;
        rewrite existing or . if -a --autofix unless --dryrun""",
    "jscodeshift": "values -t --transform --parser; dry -d --dry; rewrite all",
    "toml-sort": "write -o --output; rewrite all if -i --in-place unless --check",
    "sort-package-json": "dry -c --check; write all or ./package.json",
    "doctoc": "rewrite all",
    "buf": """
        format: rewrite all or . if -w --write; generate: build -o --output or .;
        build: write -o --output""",
    "pre-commit prek lefthook husky": "run install uninstall autoupdate init: build .",
    "pytest py.test": """
        write --junitxml --junit-xml --html --log-file --report-log; tree --basetemp;
        build . if --snapshot-update; unknown unless --collect-only --co --fixtures --markers""",
    "jest vitest": """
        write --outputFile --coverageDirectory; build . if -u --update --updateSnapshot --coverage;
        unknown unless --listTests list""",
    "coverage": "xml json lcov: write -o or .; html: write -d --directory or .; erase combine run: build .",
    "mypy flake8 pylint bandit": "write --junit-xml --html-report --output-file --output",
    "jupyter": """
        nbconvert: values --to; nbconvert: dry --stdout; nbconvert: write --output-dir or all unless --output;
        nbconvert: write --output-dir or --output""",
}
