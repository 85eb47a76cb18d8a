"""Rules for build tools, compilers and generators."""

INFORMATIONAL_TARGETS = "help list print-* show-*"

RULE_TABLE = {
    "make bmake": f"""
        folder -C --directory; values -f -I -o -W --file;
        dry -n -q -v -h --dry-run --just-print --recon --question; build . unless {INFORMATIONAL_TARGETS};
        build DESTDIR= PREFIX= prefix=""",
    "just task rake invoke": f"""
        folder -d --working-directory --dir -C; values -f --justfile -t --taskfile;
        dry -n -l -T -P --dry-run --dry --list --list-all --tasks --summary --show --dump --evaluate;
        build -f --justfile or . unless {INFORMATIONAL_TARGETS}""",
    "ninja": "folder -C; values -f -j -t; dry -n; build . unless -t; build . if -t=clean",
    "cmake": """
        values -S -G -D -U -T -A -C -P --target --config --preset; dry -N -P;
        build --build or -B or . unless -E --install; build --prefix if --install;
        write last if copy copy_if_different copy_directory create_symlink rename if -E;
        write rest if touch make_directory if -E; tree rest if rm remove remove_directory if -E""",
    "ctest": "dry -N; build --test-dir or .",
    "meson": "folder -C; setup: build first or .; compile test install: build .",
    "configure autogen.sh autoreconf autoconf automake scons latexmk": "folder -C; dry -n; build .",
    "mvn mvnw": """
        values -D -P -s; build -f --file or . if clean compile test package verify install deploy site
            spotless:apply versions:set;
        unknown unless dependency:tree dependency:list validate help:*""",
    "gradle gradlew": """
        folder -p --project-dir; dry -m --dry-run;
        build . if 1+ unless tasks help projects properties dependencies""",
    "sbt lein stack cabal dune ant": "build compile test run clean package assembly install: build .",
    "bazel bazelisk": "build test run clean: build .",
    "mix": """
        compile test deps.get deps.update release: build .;
        format: rewrite all or . unless --check-formatted""",
    "dotnet": """
        values -c -f -r --configuration --framework; dry --dry-run --verify-no-changes;
        build publish pack test restore clean format: build existing or --project or .;
        build publish pack: build -o --output; new: build -o --output or . unless list search;
        add remove: build .""",
    "swift": "folder --package-path; build test run package/init package/update package/resolve: build .",
    "xcodebuild": "build -derivedDataPath -archivePath -exportPath; unknown unless -list -showBuildSettings",
    "zig": "build init build-exe build-lib: build .; fmt: rewrite all unless --check",
    "dart flutter": """
        format: rewrite all unless -o=none --output=none -o=show; format: values -o --output -l;
        fix: build . if --apply; create: build last; build clean pub/get pub/add pub/upgrade: build .""",
    "cc gcc g++ c++ clang clang++ gfortran ld as nasm nvcc": """
        values -I -L -D -U -l -x; write -o; write . if 1+ unless -o -E -M -f=syntax-only;
        values -f? -W? -s? -m?""",
    "strip": "write -o or existing",
    "objcopy": "values -O -I -j -R; write last",
    "ranlib": "write all",
    "rustc": "values --edition --crate-type --crate-name -C -L; write -o --out-dir or . if 1+",
    "javac kotlinc": "values -cp -classpath -sourcepath --release; write -d or all",
    "py_compile compileall": "values -j -x; build all",
    "build pyproject-build": "build -o --outdir or first or .",
    "setup.py": "build . if build build_ext sdist bdist_wheel develop install egg_info clean; unknown",
    "tox nox": "dry -l -a --list --showconfig; build --workdir or -c or . unless list config",
    "tsc vue-tsc tsgo": """
        dry --noEmit -v --showConfig --listFilesOnly --dry; values --target --module --lib -t -m -p --project;
        build --outDir --outFile --declarationDir or -p --project or all or .""",
    "esbuild": "write --outfile --outdir --metafile",
    "babel swc": "write -o -d --out-file --out-dir",
    "rollup": "write -o -d --file --dir; build . if -c --config unless -o -d --file --dir",
    "webpack tsup": "build -o --output-path --out-dir or . unless serve; unknown",
    "vite next nuxt astro parcel ng turbo nx": """
        folder --cwd; build generate g typegen: build --outDir --dist-dir or existing or .;
        run: build . if build*; run: unknown""",
    "create-vite create-next-app create-react-app": "values -t --template; write first or .",
    "degit": "write second or .",
    "sass lessc": "values -I -s --load-path --style; write second",
    "tailwindcss postcss terser uglifyjs cleancss openapi-typescript bison flex swig": "write -o --output",
    "protoc grpc_tools.protoc": """
        write -o --python_out --pyi_out --grpc_python_out --go_out --go-grpc_out --java_out --cpp_out --js_out
            --ts_out --descriptor_set_out""",
    "openapi-generator openapi-generator-cli": "generate: write -o --output or .",
    "cookiecutter": "write -o --output-dir or .",
    "copier": "copy: write second; update: build first or .",
    "ctags etags": "dry -x; write -f -o or ./tags",
    "prisma": "generate format init migrate/dev db/pull: build --schema or .",
    "alembic": "revision merge: build .; init: write first",
    "django-admin manage.py": """
        dry --dry-run --check; startproject startapp: write second or .; makemigrations: build program or .;
        dumpdata: write -o --output""",
    "rails": "new: write first; generate g destroy db:migrate: build . unless -p --pretend",
    "sphinx-build": "values -b -M -c -d -D -j -t; write second",
    "mkdocs": "build: build -d --site-dir or -f --config-file or .; new: write first",
    "hugo jekyll": "folder -s --source; - build: build -d --destination or .; new: build .",
    "mdbook": "build init: build -d --dest-dir or first or .",
    "doxygen typedoc": "build --out or .",
    "terraform tofu": """
        folder -chdir; fmt: rewrite all or . unless -check -write=false;
        init apply destroy import get: build .; plan: write -out""",
}
