package factions

import dev.custody.Assets
import dev.custody.Claim
import dev.custody.Custody
import dev.custody.Options
import dev.custody.Session
import dev.custody.Snapshot
import dev.custody.Tally
import kotlinx.coroutines.future.await
import tools.jackson.module.kotlin.KotlinFeature
import tools.jackson.module.kotlin.kotlinModule
import java.util.concurrent.Executor

data class Faction(
    val motto: String = "",
    val members: Set<String> = emptySet(),
    val treasury: Long = 0,
) : Assets {
    override fun assets(tally: Tally) = tally.add("gold", treasury)
}

data class Player(
    val faction: String? = null,
    val power: Double = 0.0,
    val gold: Long = 0,
) : Assets {
    override fun assets(tally: Tally) = tally.add("gold", gold)
}

/** What a plugin keeps on each server. All of it runs on the server's main thread, apart from the transaction's function. */
class GameServer private constructor(
    private val custody: Custody,
) : AutoCloseable by custody {
    private val factions = custody.kind("faction", Faction::class.java)
    private val players = custody.kind("player", Player::class.java)
    private val power = players.field("power", Double::class.java)
    private val online = mutableMapOf<String, Session<Player>>()

    suspend fun found(name: String) {
        factions.create(name, Faction()).await()
    }

    /** No server holds a faction, so any of them can read one for a menu. */
    suspend fun faction(name: String): Snapshot<Faction> = factions.get(name).await()

    /** Fails with a conflict if the faction has changed since the menu was opened. */
    suspend fun setMotto(
        shown: Snapshot<Faction>,
        motto: String,
    ) {
        factions.put(shown, shown.value().copy(motto = motto)).await()
    }

    /** If the player is on another server, that one saves her and lets go. */
    suspend fun login(name: String): Session<Player> {
        // A plugin would also kick the player in onWanted.
        val options = Claim<Player>().orCreate(Player(gold = 100)).onWanted { online.remove(name, it) }
        val session = players.claim(name, options).await()
        online[name] = session
        session.ended().thenRun { online.remove(name, session) }
        return session
    }

    fun tick() {
        for (session in online.values) session.update(power) { it + 0.5 }
    }

    /** Changes the player and the faction together. The function runs again if another server changes the faction first. */
    suspend fun join(
        name: String,
        factionName: String,
        fee: Long,
    ) {
        val session = online.getValue(name)
        custody
            .tx(listOf(session)) { tx ->
                tx.edit(session).update { it.copy(faction = factionName, gold = it.gold - fee) }
                tx.edit(factions, factionName).update { it.copy(members = it.members + name, treasury = it.treasury + fee) }
            }.await()
    }

    companion object {
        suspend fun start(
            name: String,
            mainThread: Executor,
        ): GameServer {
            val options =
                Options(System.getenv("CUSTODY_URL") ?: "http://127.0.0.1:7480", System.getenv("CUSTODY_TOKEN"))
                    .name(name)
                    .callbacks(mainThread)
                    .json { it.addModule(kotlinModule { enable(KotlinFeature.NullToEmptyCollection) }) }
            return GameServer(Custody.connect(options).await())
        }
    }
}
