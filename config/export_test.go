package config

// ElementKindNames is for a test that imports package ce, which lies above this one.
var ElementKindNames = elementKindNames
