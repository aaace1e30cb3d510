# shellcheck shell=sh
# Headless Chromium, kept off the network.

# browse FILE OPTION...: opens a file of this directory with a new, empty browser profile.
browse() (
	become_browser "$@"
)

# The same in place of this shell, so that one in the background can be ended by its id.
become_browser() {
	browsed=$1
	shift
	[ "$(id -u)" != 0 ] || set -- --no-sandbox "$@" # it will not start as root without this
	exec timeout 240 chromium --headless --disable-gpu --disable-quic --no-first-run \
		--disable-background-networking --disable-component-update --disable-sync \
		--user-data-dir="$(mktemp -d "$PWD/browser.XXXXXX")" --window-size=1280,900 \
		"$@" "file://$PWD/$browsed"
}
