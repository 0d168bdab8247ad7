// Package sdk holds the conformance cases of the SDKs in /sdk. Each case runs against each SDK, as a package
// manager installs it, through a driver in testdata and on real servers.
package sdk
