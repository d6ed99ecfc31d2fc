#!/usr/bin/env bash
# Usage: fetch_jars.sh SERVERS_ENV POM_FILE DESTINATION
set -euo pipefail
servers=$1 pom=$2 destination=$3

# conda's Java brings its own list of authorities, which lacks any that the machine's owner has added.
for trusted in /etc/ssl/certs/java/cacerts /etc/pki/java/cacerts; do
	[ -e "$trusted" ] && export MAVEN_OPTS="-Djavax.net.ssl.trustStore=$trusted ${MAVEN_OPTS:-}"
done
JAVA_HOME="$servers/lib/jvm" "$servers/bin/mvn" --batch-mode --update-snapshots --file "$pom" \
	org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies -DoutputDirectory="$destination"
