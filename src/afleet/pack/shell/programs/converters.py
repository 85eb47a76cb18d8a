"""Rules for programs that produce keys, documents, images and database dumps."""

RULE_TABLE = {
    "openssl": """
        write -out -keyout -writerand; values -in;
        rsa ec pkey pkcs8 pkcs12 base64 enc: read -in unless -out -pubout -pubin -nokeys -noout;
        rsa ec pkey: read -in if -text unless -out -pubin""",
    "ssh-keygen": """
        values -t -b -C -N -P -m -E -F -R -Y -n -I -s -a; dry -l -y -F -e -i -B -L -Q -r -Y;
        write -f or ~/.ssh/known_hosts if -R -H; write -f or ~/.ssh/id_ed25519 unless -R -H""",
    "age rage age-keygen": "write -o --output",
    "gpg": """
        values -r -u --recipient --local-user --passphrase --passphrase-file --homedir; write -o --output;
        write all+.gpg if -c -e -s -b --symmetric --encrypt --sign --detach-sign --clearsign --dearmor
            unless -o --output;
        read all if -d --decrypt unless -o --output""",
    "sops": """
        write --output; write last if -i --in-place;
        read last if -d --decrypt decrypt unless -i --output""",
    "ansible-vault": """
        values --vault-password-file --vault-id; encrypt decrypt create edit rekey: write --output or all;
        view: read all""",
    "keytool": "write -keystore if -genkey -genkeypair -import -importcert -delete",
    "mkcert": "write -cert-file -key-file or . if 1+",
    "htpasswd": "dry -n -v; write first",
    "pandoc xsltproc mmdc marked rsvg-convert cwebp dwebp plantuml dot neato swagger-cli": """
        write -o --output""",
    "xmllint": "write -o --output; read existing unless -o --output --noout",
    "xmlstarlet": "ed edit: write existing if -L --inplace",
    "json.tool": "values --indent; write second; read first unless 2+",
    "asciidoctor": "write -o --out-file or -D --destination-dir or all+.html",
    "pdflatex xelatex lualatex": "write -output-directory --output-directory or .",
    "typst": "compile c watch: write second or first+.pdf",
    "libreoffice soffice": "write --outdir or . if --convert-to",
    "ffmpeg": "values -i -vf -ss; write last if -i",
    "convert magick montage composite": """
        values -resize; write last if 2+ unless identify; mogrify: write existing""",
    "mogrify": "write -path or existing",
    "optipng oxipng jpegoptim pngquant svgo": """
        dry --noaction --pretend -simulate; write --output -out --out if --output -out --out;
        write all unless --output -out --out""",
    "sips": "write --out or existing unless -g --getProperty",
    "plutil": "write -o or last if -convert -replace -insert -remove",
    "pdftotext": "values -f -l -enc; write second or first+.txt",
    "pdftoppm pdfunite pdfseparate qpdf wkhtmltopdf weasyprint sox screencapture": "write last if 2+",
    "pg_dump pg_dumpall": "write -f --file",
    "psql": "write -o --output -L --log-file",
    "mysqldump mongodump mongoexport": "write -r --result-file -o --out",
    "mlr": "write existing if -I; read existing unless -I",
}
