// Package recipes holds the code of docs/recipes.md as Examples, beside tests that crash each recipe.
package recipes
