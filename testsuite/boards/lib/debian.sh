# shellcheck shell=bash
# Debian's packages for other architectures and releases, fetched from the mirror that this machine uses,
# with signatures checked, and without root or any change to the machine's own apt.
: "${run_dir:?}"

debian_mirror() {
	local mirror
	# shellcheck disable=SC2016 # apt expands this
	mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Release: bookworm' 'Component: main' |
		sed -n 1p)
	if [ -z "${OP_DEBIAN_MIRROR:-$mirror}" ]; then
		echo "apt has no source for Debian 12; set OP_DEBIAN_MIRROR to the address of a mirror" >&2
		return 1
	fi
	echo "${OP_DEBIAN_MIRROR:-$mirror}"
}

# debian_apt RELEASE ARCH PROGRAM ARGUMENT...: apt-get or apt-cache on that one index. ARCH may be "source".
debian_apt() {
	local release=$1 arch=$2 program=$3 state=$run_dir/apt/$1-$2 kind=deb mirror
	shift 3
	if [ "$arch" = source ]; then
		kind=deb-src arch=$(dpkg --print-architecture)
	fi
	local options=(-q -o "APT::Architecture=$arch" -o "APT::Architectures=$arch" -o Acquire::Retries=3
		-o "Dir::State::Lists=$state/lists" -o "Dir::State::status=$state/status"
		-o "Dir::Cache=$state" -o Dir::Cache::pkgcache=pkgcache.bin -o Acquire::Languages=none
		-o "Dir::Etc::SourceList=$state/sources.list" -o "Dir::Etc::SourceParts=$state/none"
		-o "APT::Sandbox::User=$(id -un)")
	mkdir -p "$state/lists/partial" "$state/none"
	(
		flock 8
		[ ! -e "$state/updated" ] || exit 0
		mirror=$(debian_mirror) || exit
		[ "$release" != bullseye ] || mirror=${OP_DEBIAN_11_MIRROR:-$mirror}
		echo "$kind [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $release main" \
			>"$state/sources.list"
		: >"$state/status"
		# The machine's hooks refresh its own catalogues, which this update does not touch.
		printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success >"$state/apt.conf"
		apt-get -c "$state/apt.conf" "${options[@]}" --error-on=any update >&2 && touch "$state/updated"
	) 8>"$state/lock" || return
	"$program" "${options[@]}" "$@"
}

# debian_unpack RELEASE ARCH DIRECTORY PACKAGE...
debian_unpack() {
	local release=$1 arch=$2 into=$3 debs deb
	shift 3
	debs=$(mktemp -d "$PWD/debs.XXXXXX")
	(cd "$debs" && debian_apt "$release" "$arch" apt-get download "$@")
	for deb in "$debs"/*.deb; do
		dpkg-deb -x "$deb" "$into"
	done
}

# debian_source PACKAGE: unpacks Debian 12's source, with Debian's patches, into ./PACKAGE.
debian_source() {
	debian_apt bookworm source apt-get source --download-only --only-source "$1"
	dpkg-source --no-check -x "$1"_*.dsc "$1"
}
