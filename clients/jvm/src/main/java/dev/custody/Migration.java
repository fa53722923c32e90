package dev.custody;

import tools.jackson.databind.node.ObjectNode;

/** One step in the history of a type. Append new ones, and never change or remove one that has been deployed. */
@FunctionalInterface
public interface Migration {
  /** Returns a stored value in its next shape. It may change its argument and return that. */
  ObjectNode apply(ObjectNode stored);
}
