package factions

import dev.custody.CustodyException
import kotlinx.coroutines.CoroutineDispatcher
import kotlinx.coroutines.asExecutor
import kotlinx.coroutines.coroutineScope
import kotlinx.coroutines.future.await
import kotlinx.coroutines.launch
import kotlinx.coroutines.runBlocking
import kotlin.coroutines.ContinuationInterceptor

/** Plays two servers on one thread, in a store that has no factions yet. */
fun main() =
    runBlocking {
        val mainThread = (coroutineContext[ContinuationInterceptor] as CoroutineDispatcher).asExecutor()
        GameServer.start("east", mainThread).use { east ->
            GameServer.start("west", mainThread).use { west -> play(east, west) }
        }
    }

private suspend fun play(
    east: GameServer,
    west: GameServer,
) {
    east.found("Rovers")
    val stale = west.faction("Rovers")
    east.setMotto(east.faction("Rovers"), "Onward")
    try {
        west.setMotto(stale, "Backward")
    } catch (e: CustodyException) {
        println("The second motto: ${e.code()}")
    }

    val ada = east.login("ada")
    west.login("bob")
    coroutineScope {
        launch { east.join("ada", "Rovers", fee = 10) }
        launch { west.join("bob", "Rovers", fee = 10) }
    }
    val rovers = west.faction("Rovers").value()
    println("${rovers.motto}: ${rovers.members.sorted()} with ${rovers.treasury} gold")

    repeat(3) { east.tick() }
    println("On west: ${west.login("ada").value()}")
    println("On east: ${ada.ended().await()}")
}
