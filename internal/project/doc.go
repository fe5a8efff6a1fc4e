// Package project holds the tests that are about the repository as a whole:
// its imports, and its manual.
package project
