// Package render turns a repository's folders into the objects that each cluster gets.
package render
