/** The client of {@code custody serve}. Start at {@link dev.custody.Custody}. */
@NullMarked
package dev.custody;

import org.jspecify.annotations.NullMarked;
